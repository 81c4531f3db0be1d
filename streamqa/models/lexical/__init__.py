"""The causal word network and its input features."""
