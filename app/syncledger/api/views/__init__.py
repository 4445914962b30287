"""What answers look like, and how each is made from the domain's objects."""
