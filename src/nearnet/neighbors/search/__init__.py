"""Exact search over one immutable set of rows. Start reading at `searcher.py`."""
