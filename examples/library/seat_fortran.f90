! Seats this process as local rank I of N, through iso_c_binding:  seat_fortran I N
program seat_fortran
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none

  interface
    integer(c_int) function gpuseat_seat_process(local_rank, local_size, options) bind(c)
      import :: c_int, c_char
      integer(c_int), value :: local_rank, local_size
      character(kind=c_char), intent(in) :: options(*)
    end function

    type(c_ptr) function gpuseat_last_error() bind(c)
      import :: c_ptr
    end function

    integer(c_size_t) function strlen(text) bind(c)
      import :: c_size_t, c_ptr
      type(c_ptr), value :: text
    end function
  end interface

  character(len=256) :: text
  character(kind=c_char), pointer :: message(:)
  integer(c_int) :: place(2) = [0, 1]
  integer :: i

  do i = 1, min(command_argument_count(), 2)
    call get_command_argument(i, text)
    read (text, *) place(i)
  end do
  if (gpuseat_seat_process(place(1), place(2), c_null_char) /= 0) then
    call c_f_pointer(gpuseat_last_error(), message, [strlen(gpuseat_last_error())])
    write (error_unit, '(*(a))') message
    stop 1
  end if
  call get_environment_variable('GPUSEAT_SEAT_GPUS', text)
  print '(a, i0, 2a)', 'rank=', place(1), ' gpus=', trim(text)
end program
