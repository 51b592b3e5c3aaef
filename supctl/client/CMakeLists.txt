supd_module(client supd_protocol PRIVATE lib_json)
supd_favour_speed(json.cpp node.cpp)
