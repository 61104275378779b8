"""Where the eye goes before any training: tissue, saliency, disorder and structures."""
