"""Videos, folders of frames, stacks and single pictures: recordings with no events."""
