"""The work behind `import bsimon`, which the command line calls too."""
