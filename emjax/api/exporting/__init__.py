"""`emjax.export`: a run's agents as files that need neither emjax nor the experiment's script."""
