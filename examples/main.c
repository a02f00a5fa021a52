/* After hbfast.export_c(net, "."):   cc -O3 -march=native -I. main.c model.c -lm */
#include <stdio.h>

#include "model.h"

int main(void) {
    double x[model_N_FEATURES], y[model_N_OUTPUTS], jacobian[model_N_OUTPUTS * model_N_FEATURES];
    for (int j = 0; j < model_N_FEATURES; j++) x[j] = 0.1 * (j + 1);
    model_predict(x, y);
    model_jacobian(x, jacobian);
    for (int i = 0; i < model_N_OUTPUTS; i++) printf("%.17g\n", y[i]);
    for (int i = 0; i < model_N_OUTPUTS * model_N_FEATURES; i++) printf("%.17g\n", jacobian[i]);
    return 0;
}
