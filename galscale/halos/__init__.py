"""What is measured from haloes: histories, features and environment."""
