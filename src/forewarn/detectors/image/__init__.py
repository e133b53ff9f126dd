"""Anomaly detection in images. A network embeds each patch of 8 by 8 pixels, and a method scores the embeddings."""
