"""What a run stores: its folder, checkpoints and weights; and opening a finished one."""
