"""Plans memory: where results go, their layouts, who frees them, and what is reused."""
