"""Learn from images of good parts, and from any labeled defects, to find defects."""
