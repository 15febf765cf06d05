# Online if a key is set, else offline.
mode: auto
