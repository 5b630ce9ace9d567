import os
import signal

from dalas_dsp.threads import ONE_THREAD

os.environ.update(ONE_THREAD)  # Before numpy loads: the tests already use every core.
os.environ["DALAS_STRICT"] = "1"  # An exception in a node's handler is raised as it is.

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands to which tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
