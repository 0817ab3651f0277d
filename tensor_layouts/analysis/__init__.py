"""Questions about a layout: its image, its bank conflicts, and the swizzle that cures them."""
