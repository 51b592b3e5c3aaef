supd_module(client supd_protocol PRIVATE lib_json)
