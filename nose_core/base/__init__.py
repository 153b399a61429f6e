"""What every other layer uses: errors, messages, files, random numbers, devices, and `Sample`."""
