"""The public TNG training set of Chittenden & Tojeiro (2023)."""
