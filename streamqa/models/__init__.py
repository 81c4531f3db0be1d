"""The models that predict unit boundaries, endpoints and questions."""
