"""What is asked of AWS, and what is chosen from the answers, before any resource is registered."""
