"""The default preset's separation, as pure array code. docs/separation.md derives it.

Every step fits one small model per frequency, and `matmul` batches over leading axes. So here,
and in the parts of `dalas_dsp` that this uses, the bin comes first: (bin, channel or class, frame).
"""
