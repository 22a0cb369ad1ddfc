"""What memd does around an agent's own file tools, and at the start of its sessions."""
