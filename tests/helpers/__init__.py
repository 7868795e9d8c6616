"""Code that tests in several directories use."""
