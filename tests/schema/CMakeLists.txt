hvm_test(schema_test
  SOURCES bytecode_test.cc c_abi_test.cc container_test.cc dtype_test.cc json_test.cc
    manifest_test.cc
  DEPS hvm_schema hvm_json)
