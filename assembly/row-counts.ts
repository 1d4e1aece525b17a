// Each row count is compiled into a function of its own, as engines allocate registers worse in long ones. These pass it as a type.

export class One {
  @inline rows(): i32 {
    return 1;
  }
}

export class Two {
  @inline rows(): i32 {
    return 2;
  }
}

export class Three {
  @inline rows(): i32 {
    return 3;
  }
}

export class Four {
  @inline rows(): i32 {
    return 4;
  }
}

/** Four, with more to follow. */
export class More {
  @inline rows(): i32 {
    return 5;
  }
}
