"""Whether a decision is settled, worked out offline from the stores' raw answers."""
