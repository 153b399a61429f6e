"""What a run stores: its folder, checkpoints and weights; and opening or exporting a finished one."""
