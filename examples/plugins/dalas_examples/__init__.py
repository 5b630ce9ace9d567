"""One plug-in of each kind. `pip install examples/plugins` makes them known to dalas."""
