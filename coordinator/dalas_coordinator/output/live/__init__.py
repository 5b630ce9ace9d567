"""Views of a live stream: in a terminal, and on a page. Each shows a `Board`."""
