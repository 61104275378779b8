"""Images to try the product on."""
