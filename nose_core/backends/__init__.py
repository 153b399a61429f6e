"""Faster ways to run a program than its PyTorch reference. They give exactly the same pixels."""
