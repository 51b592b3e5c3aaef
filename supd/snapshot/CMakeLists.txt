supd_module(snapshot supd_engine PRIVATE lib_json)
supd_favour_size(supd_snapshot)
