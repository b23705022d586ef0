"""A YAML file that people keep: edges that nothing reports, and what is known of datasets and jobs."""
