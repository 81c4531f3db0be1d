"""Latency, CPU and memory measurements, for `streamqa bench`."""
