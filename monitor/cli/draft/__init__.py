"""What `bsimon init` does: `inference` looks at a sample, and `writing` words the config."""
