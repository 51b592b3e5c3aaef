supd_module(snapshot supd_engine PRIVATE lib_json)
