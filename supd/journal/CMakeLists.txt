supd_module(journal supd_snapshot)
