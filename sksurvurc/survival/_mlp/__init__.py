"""The survival paper's MLP."""
