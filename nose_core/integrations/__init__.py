"""Adapters for other libraries: torchvision, albumentations and Hugging Face."""
