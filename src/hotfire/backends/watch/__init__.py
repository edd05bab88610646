"""Watches a running engine from threads of its own, apart from the load driver's event loop."""
