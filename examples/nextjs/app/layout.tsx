import type { ReactNode } from "react";
import { Sidebar } from "@/components/sidebar";
import { recentChats } from "./actions";
import "./style.css";

export const metadata = { title: "chatsnap example" };

export default async function Layout({ children }: { children: ReactNode }) {
  return (
    <html lang="en">
      <body>
        <Sidebar newest={await recentChats()} />
        {children}
      </body>
    </html>
  );
}
