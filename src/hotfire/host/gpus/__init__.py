"""The GPUs of this host: reading them, leasing them, and filling them with ballast."""
