"""Carries one reviewed decision into stores that share no transaction."""
