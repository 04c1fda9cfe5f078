"""Quality maps, the encoder, tiles, and measuring what viewers see."""
