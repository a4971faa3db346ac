"""The image datasets' schemas: all that `data_prep` and the image games share."""
