"""What `Agent` adds to plain DDPG, one addition a file, and the settings that turn them on."""
