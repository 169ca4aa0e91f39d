// Prints a model's inputs and outputs, through the C interface.
#include <stdio.h>

#include "hvm/hvm.h"

static void Print(const char* role, const hvm_tensor_info* info) {
  printf("%s %s[", role, info->name);
  for (size_t axis = 0; axis < info->rank; ++axis) {
    printf("%s%s", axis == 0 ? "" : ", ", info->dims[axis]);
  }
  printf("]\n");
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: describe_model MODEL.hvm\n");
    return 2;
  }
  const hvm_model_options options = {.struct_size = sizeof(options), .device = "auto"};
  hvm_model* model = NULL;
  hvm_error* error = hvm_model_load(argv[1], &options, &model);
  if (error != NULL) {
    fprintf(stderr, "%s\n", hvm_error_get_message(error));
    hvm_error_free(error);
    return 1;
  }
  for (size_t i = 0; i < hvm_model_input_count(model); ++i) {
    Print("input", hvm_model_input(model, i));
  }
  for (size_t i = 0; i < hvm_model_output_count(model); ++i) {
    Print("output", hvm_model_output(model, i));
  }
  hvm_model_free(model);
  return 0;
}
