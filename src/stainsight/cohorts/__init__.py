"""Folders of images and of their results: resumable runs, scores and projects."""
