supd_module(protocol supd_base PRIVATE lib_json)
