"""All that runs in a pod, on the image's Python: 3.9+, standard library only. contents.py lists each pod's part."""
