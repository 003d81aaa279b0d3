"""The training stages, their folders, and the whole run with its report."""
