"""Groups words and speech into units and turns."""
