! After hbfast.export_c(net, "."):   cc -O3 -c model.c -o model_c.o && gfortran model.f90 main.f90 model_c.o
program main
  use, intrinsic :: iso_c_binding, only: c_double
  use model
  implicit none
  real(c_double) :: x(model_n_features), y(model_n_outputs), jacobian(model_n_features, model_n_outputs)
  integer :: j

  x = [(0.1_c_double * j, j = 1, model_n_features)]
  call model_predict(x, y)
  call model_jacobian(x, jacobian)
  print "(es25.17)", y, jacobian
end program
